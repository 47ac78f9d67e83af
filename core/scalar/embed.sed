# Turns the preprocessed scalar ops into C strings: the typedefs, then one for each function.
/^ *$/d
s/.*/"&\\n"/
s/ *TD_FN/", "TD_FN/g
