#!/bin/sh
# Prints the C interface, one fact a line: each exported function's type, each field's type and offset, each enum's
# value and each macro's name. The compiler says what they are, through DWARF. Usage: interface.sh LIBRARY OBJECT
set -eu
{
  echo '#include "tandem.h"'
  nm -D --defined-only "$1" | awk '$3 ~ /^td_/ { print "__typeof__(" $3 ") *exported_" $3 ";" }'
} | cc -std=c11 -Iinclude -gdwarf-4 -fno-eliminate-unused-debug-types -xc -c - -o "$2"

{
  readelf --debug-dump=info "$2" | awk -f tests/release/interface.awk
  cc -std=c11 -Iinclude -E -dM include/tandem.h | awk '
    { name = $2; sub(/\(.*/, "", name) }
    name ~ /^(td|TD)_/ && name !~ /_[0-9]*$/ { print "macro " name (NF == 3 && $3 ~ /^[0-9]+$/ ? " = " $3 : "") }'
} | LC_ALL=C sort
