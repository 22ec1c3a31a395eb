import polars as pl
import pytest
from small_logs import log_of

import mcrl

LOG = log_of([(3, 1, 10, 0.5)], [(3, 2, 20, 0.5)], [(4, 1, 40, 0.5)], [(4, 2, 80, 0.5)])


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "policy.csv").write_text(text)
        return tmp_path / "policy.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "state,action\n3,1\n4,2\n",
        "State , ACTION\n3.0,1.0\n4.0,2.0\n",
        "action,note,state\n2,x,4\n1,y,3\n",
        "state;action;probability\n3;1;1,0\n3;2;0\n4;2;100%\n",
        "segment,action\n3,1\n4,2\n",
        "state,action\n3,1\n(any other),2\n",
    ],
)
def test_spellings_of_one_policy(written, text):
    assert mcrl.predict(LOG, written(text)).value == pytest.approx(45)


def test_the_logs_own_names_serve_in_any_order(written):
    log = LOG.rename({"state": "size", "action": "offer"}).with_columns(region=pl.lit("north"))
    columns = {"state": ["size", "region"], "action": "offer"}
    result = mcrl.predict(
        log, written("region,offer,size\nnorth,1,3\nnorth,2,4\n"), columns=columns
    )
    assert (result.value, result.table.columns[:2]) == (pytest.approx(45), ["size", "region"])


def test_an_accent_matches_however_it_is_encoded():
    log = log_of([("caf\u00e9", "th\u00e9", 5, 0.5)])
    assert mcrl.predict(log, {"cafe\u0301": "the\u0301"}).value == 5


def test_a_padded_label_is_not_its_number(written):
    with pytest.raises(mcrl.McrlError, match="does not cover state 3"):
        mcrl.predict(LOG, written("state,action\n003,1\n4,2\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,move\n3,1\n", "no column 'action'.*state, move"),
        ("state,action\n", "no rows"),
        ("action\n1\n", "which columns hold the state"),
        ("state,action\n3,1\n3,2\n", "row 3.*already has an action.*'probability' column"),
        ("state,action,probability\n3,1,0.5\n3,1,0.5\n", "row 3.*Keep one row"),
        ("state,action,probability\n3,1,0.5\n3,2,0.4\n", r"row 2.*state 3 sum to 0\.9"),
        ("state,action,probability\n3,1,1.5\n", r"row 2, column 'probability'.*1\.5"),
        ("state,action\n3,1\n4,\n", "row 3, column 'action'"),
        ("state,action,prob\n3,1,0.5\n3,2,0.5\n", "'probability' column"),
        ("step,state,action\nfirst,3,1\n", "row 2, column 'step'"),
    ],
)
def test_faults_name_their_place(written, text, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(LOG, written(text))


def test_a_policy_can_depend_on_the_step(written):
    policy = written("step,state,action\n0,A,go\n1,A,stop\n")
    log = log_of([("A", "go", 1, 0.5), ("A", "stop", 2, 0.5)], [("A", "stop", 9, 0.5)])
    assert mcrl.predict(log, policy).value == 3
    assert mcrl.Policy(policy)("A", step=1) == "stop"
    with pytest.raises(mcrl.McrlError, match="pass the step"):
        mcrl.Policy(policy)("A")
    with pytest.raises(mcrl.McrlError, match="Pass the horizon="):
        mcrl.predict("FrozenLake-v1", mcrl.solve("FrozenLake-v1", horizon=3))
