# Your own table: dataset.path=FILE dataset.target=COLUMN. docs/reference.md lists the other keys.
source: file
