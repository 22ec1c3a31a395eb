"""The sizes past which input is refused, and the sizes in which it is read."""

MEGABYTE = 1 << 20

COLUMNS = 10_000
LINE_BYTES = MEGABYTE
JSON_DEPTH = 64
# The header is looked for in this much of the top of a file.
HEAD_BYTES = MEGABYTE // 4
HEAD_ROWS = 100
# Only a whole file shows its encoding, so a larger one has to be UTF-8.
DECODED_BYTES = 128 * MEGABYTE
GZIP_RATIO = 100
EXCEL_BYTES = 512 * MEGABYTE
EXCEL_CELLS = 20_000_000
WHOLE_TABLE_ROWS = 20_000_000

BLOCK_ROWS = 1 << 19
BLOCK_BYTES = 4 * MEGABYTE
SCRATCH_MEMORY = 512 * MEGABYTE
