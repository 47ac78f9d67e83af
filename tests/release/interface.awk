# Reads `readelf --debug-dump=info`, and prints the public types and the functions behind variables named exported_*.
/^ *<[0-9]+><[0-9a-f]+>:.*DW_TAG_/ {
  split($1, parts, /[<>]/)
  depth = parts[2]
  entry = last_at[depth] = "<0x" parts[4] ">"
  tag[entry] = substr($NF, 9, length($NF) - 9)
  if (depth > 0) child[last_at[depth - 1], ++children[last_at[depth - 1]]] = entry
}
$2 ~ /^DW_AT_/ { sub(/:$/, "", $2); attribute[entry, substr($2, 7)] = $NF }

function target(type) { return spell(attribute[type, "type"]) }

function length_of(range) {
  return (range, "count") in attribute ? attribute[range, "count"] : attribute[range, "upper_bound"] + 1
}

function spell(type,    text, i, part) {
  if (type == "") return "void"
  if (tag[type] == "pointer_type") return target(type) "*"
  if (tag[type] == "const_type") return target(type) " const"
  if (tag[type] != "array_type" && tag[type] != "subroutine_type")
    return (type, "name") in attribute ? attribute[type, "name"] : "union"
  for (i = 1; i <= children[type]; i++) {
    part = child[type, i]
    text = text (i > 1 ? ", " : "")
    if (tag[part] == "formal_parameter") text = text target(part)
    else if (tag[part] == "unspecified_parameters") text = text "..."
    else text = text length_of(part)
  }
  return target(type) (tag[type] == "array_type" ? "[" text "]" : "(" text ")")
}

function print_fields(prefix, type, base,    i, field, name, offset) {
  for (i = 1; i <= children[type]; i++) {
    field = child[type, i]
    if (tag[field] != "member") continue
    name = prefix "." attribute[field, "name"]
    offset = base + attribute[field, "data_member_location"]
    if (target(field) == "union") print_fields(name, attribute[field, "type"], offset)
    else print "field " name " at " offset ": " target(field)
  }
}

function size_of(type) {
  if ((type, "byte_size") in attribute) return attribute[type, "byte_size"]
  if (tag[type] == "pointer_type") return 8
  return size_of(attribute[type, "type"]) * (tag[type] == "array_type" ? length_of(child[type, 1]) : 1)
}

# A struct that starts with its size may grow, but not into its padding: older programs leave anything there.
function print_gaps(name, type,    i, end, next_start) {
  for (i = 1; i <= children[type]; i++) {
    end = attribute[child[type, i], "data_member_location"] + size_of(attribute[child[type, i], "type"])
    next_start = i < children[type] ? attribute[child[type, i + 1], "data_member_location"] : attribute[type, "byte_size"]
    if (next_start > end) print "padding " name " from " end " to " next_start
  }
}

END {
  # Callers see these only through pointers, so they may grow too.
  made_by_the_library = "^td_(device_info|operator_info|trial|tune_report|diff_output|diff_report|finding|window|pause|item)$"
  for (entry in tag) {
    name = (entry, "name") in attribute ? attribute[entry, "name"] : ""
    if (sub(/^exported_/, "", name)) print "function " name ": " target(attribute[entry, "type"])
    else if (name !~ /^(td|TD)_/ || name ~ /_$/) continue
    else if (tag[entry] == "enumerator") print "enum " name " = " attribute[entry, "const_value"]
    else if (tag[entry] == "typedef") print "type " name (target(entry) == name ? "" : ": " target(entry))
    else if (tag[entry] == "structure_type" && children[entry]) {
      print_fields(name, entry, 0)
      if (attribute[child[entry, 1], "name"] == "size") print_gaps(name, entry)
      else if (name !~ made_by_the_library) print "size " name " = " attribute[entry, "byte_size"]
    }
  }
}
