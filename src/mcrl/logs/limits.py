"""The sizes past which input is refused, and the sizes in which it is read."""

MEGABYTE = 1 << 20

COLUMNS = 10_000
ROW_BYTES = 16 * MEGABYTE
JSON_DEPTH = 64
JSON_DOCUMENT_BYTES = 128 * MEGABYTE
# The header is looked for in this much of the top of a file.
HEAD_BYTES = MEGABYTE // 4
HEAD_ROWS = 100
# A compressed file may unpack to this size, or to this many times its own.
UNPACKED_BYTES = 128 * MEGABYTE
UNPACKED_RATIO = 100
EXCEL_BYTES = 512 * MEGABYTE
EXCEL_CELLS = 20_000_000
WHOLE_TABLE_ROWS = 20_000_000

BLOCK_BYTES = 10 * MEGABYTE
SAMPLE_ROWS = 2000  # These show a file's decimal mark, and whether a column has few texts.
PART_ROWS = 500_000
ROWS_IN_MEMORY = 4_000_000
IDS_IN_MEMORY = 16_000_000
THREADS = 4  # Each holds a block.
