import hashlib
import os
from pathlib import Path

from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent


def _kernel_digest():
    sources = (path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"numba" in text or b".jit" in text))


# Numba's cache misses edits to a callee in another file, so each version has its own.
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / _kernel_digest().hexdigest()[:16])
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")
