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
    else text = text ((part, "count") in attribute ? attribute[part, "count"] : attribute[part, "upper_bound"] + 1)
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

END {
  for (entry in tag) {
    name = (entry, "name") in attribute ? attribute[entry, "name"] : ""
    if (sub(/^exported_/, "", name)) print "function " name ": " target(attribute[entry, "type"])
    else if (name !~ /^(td|TD)_/) continue
    else if (tag[entry] == "enumerator") print "enum " name " = " attribute[entry, "const_value"]
    else if (tag[entry] == "typedef") print "type " name (target(entry) == name ? "" : ": " target(entry))
    else if (tag[entry] == "structure_type" && children[entry]) {
      print_fields(name, entry, 0)
      # A struct that starts with its own size may grow.
      if (attribute[child[entry, 1], "name"] != "size") print "size " name " = " attribute[entry, "byte_size"]
    }
  }
}
