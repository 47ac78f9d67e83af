tandem 1
kernel "fuzzed"
input in0: i32 rank(3)
input in1: f32 rank(2)
input in2: bool rank(2)
output out5: bool rank(2)
output out7: f32 rank(3)
output out9: bool rank(2)
output out11: i64 rank(2)
size g0
size g1
size in0.0
size in0.1
size in0.2
size in1.0
size in1.1
size out11.0
size out11.1
size out5.0
size out5.1
size out7.0
size out7.1
size out7.2

%26: i64 = axis $g0
%27: i64 = axis $g1 sequential reduction
%28: i32[17, 64] = block in0 shape($in0.0, $in0.1, $in0.2) index(%26, 0, 0) squeezed(0)
%29: f32[17, 64] = block in1 shape($in1.0, $in1.1) move_inside(1)
%30: bool[17, 64] = block in2 shape(17, 192) index(0, %26) fill(true)
%31: bool[18, 254] = block out5 shape($out5.0, $out5.1) index(%26, 0)
%32: f32[17, 64] = block out7 shape($out7.0, $out7.1, $out7.2) index(%26, 0, 0) squeezed(0)
%33: bool[17, 64] = block out9 shape(9, 160) index(0, %26)
%34: i64[17, 64] = block out11 shape($out11.0, $out11.1) index(%26, 0) transpose(1, 0) tile(2, 1)
%35: bool[17, 64] = scratch local
%36: i32[17, 64] = load %28
%37: i32[17, 1] = reduce %36 combine(add) axis(1)
%38: i32[17, 64] = broadcast %37
%39: i32[17, 64] = add %36, %38
%40: f32[17, 64] = cast %39
%41: f32[17, 64] = tanh %40
%42: f32[17, 64] = load %29
%43: bool[17, 64] = ne %41, %42
%44: f32[17, 64] = round %41
%45: bool[17, 64] = load %30
%46: bool[17, 64] = le %45, %43
%47: f32[17, 64] = cast %43
%48: i64[17, 64] = cast %47
%49: i64[17, 64] = not %48
store %35, %43
%51: i64 = scratch local
store %51, 1
while {
  %54: i64 = load %51
  %55: bool = lt 0, %54
} do %55 {
  %56: bool[17, 64] = load %35
  %57: i32[17, 64] = cast %56
  %58: i32[17, 64] = scan %57 combine(add) axis(1)
  %59: bool[17, 64] = cast %58
  %60: bool[17, 64] = xor %56, %59
  store %35, %60
  %62: i64 = load %51
  %63: i64 = sub %62, 1
  store %51, %63
}
%65: bool = first %27
%66: bool[17, 64] = scratch combine(max)
%67: bool[17, 64] = load %35
%68: i64 = add 1, %26
%69: i64 = mod %68, 2
%70: i64[64] = iota axis(0)
%71: i64[64] = add %70, 3
%72: i64[64] = mod %71, 255
%73: i64[1, 64] = reshape %72
%74: i64[17, 64] = broadcast %73
%75: bool[17, 64] = view %31, %69, %74 axes(0, -1) steps(1, 1)
if %65 {
  store %66, true
}
%78: bool[17, 64] = load %66
%79: bool[17, 64] = max %78, %67
store %66, %79
%81: bool = last %27
if %81 {
  %83: bool[17, 64] = load %66
  store %75, %83
}
%85: f32[17, 64] = scratch combine(add)
if %65 {
  store %85, f32(0)
}
%88: f32[17, 64] = load %85
%89: f32[17, 64] = add %88, %44
store %85, %89
if %81 {
  %92: f32[17, 64] = load %85
  store %32, %92
}
%94: bool[17, 64] = scratch combine(max)
if %65 {
  store %94, false
}
%97: bool[17, 64] = load %94
%98: bool[17, 64] = max %97, %46
store %94, %98
if %81 {
  %101: bool[17, 64] = load %94
  store %33, %101
}
%103: i64[17, 64] = scratch combine(add)
if %65 {
  store %103, 1
}
%106: i64[17, 64] = load %103
%107: i64[17, 64] = add %106, %49
store %103, %107
if %81 {
  %110: i64[17, 64] = load %103
  store %34, %110
}
