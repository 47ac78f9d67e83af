tandem 1
kernel "fuzzed"
input in0: e5m2 rank(1)
input in2: e4m3 rank(3)
output out4: e4m3 rank(3)
output out5: e5m2 rank(4)
output out6: e5m2 rank(3)
output out7: e5m2 rank(3)
size g0
size g1
size g2
size in0.0
size in2.0
size in2.1
size in2.2
size out4.0
size out4.1
size out4.2
size out5.0
size out5.1
size out5.2
size out5.3
size out6.0
size out6.1
size out6.2
size out7.0
size out7.1
size out7.2

%27: bool = eq $g2, 1
require %27 "g2 is 1, as when it was traced"
%29: i64 = axis $g0 sequential
%30: i64 = axis $g1
%31: i64 = axis $g2
%32: i64 = floor_div %31, 2
%33: e5m2 = block in0 shape($in0.0) index(%32) squeezed(0)
%34: i64 = sub 0, %30
%35: e4m3[6, 2] = block in2 shape($in2.0, $in2.1, $in2.2) index(%31, %29, %34) squeezed(0)
%36: e4m3[2, 1] = block out4 shape($out4.0, $out4.1, $out4.2) index(%29, %31, %30) squeezed(0) fill(0)
%37: e5m2[1, 2, 2] = block out5 shape($out5.0, $out5.1, $out5.2, $out5.3) index(%30, %31, 0, %29) squeezed(3)
%38: e5m2 = block out6 shape($out6.0, $out6.1, $out6.2) index(%31, %30, %29) squeezed(0, 1, 2)
%39: e5m2[3] = block out7 shape($out7.0, $out7.1, $out7.2) index(%31, %30, %29) squeezed(0, 1)
%40: e4m3[2, 1] = scratch
%41: i64 = add 1, %30
%42: i64 = mod %41, 3
%43: e4m3[2, 1] = view %35, %42, 1 axes(0, 1) steps(3, 3)
%44: e4m3[2, 1] = load %43
%45: e5m2 = load %33
%46: e5m2[1, 1, 1] = broadcast %45
%47: e5m2[1, 1, 1] = erf %46
store %40, %44
%49: bool = first %29
%50: f32[2, 1] = scratch
%51: e4m3[2, 1] = load %40
%52: e4m3[1, 1, 1] = cast %47
%53: e4m3[1, 1] = reshape %52
%54: e4m3[1, 1] = transpose %53 axes(1, 0)
if %49 {
  store %50, f32(0)
}
%57: f32[2, 1] = load %50
%58: f32[2, 1] = dot %51, %54, %57 fast_accum
store %50, %58
%60: bool = last %29
if %60 {
  %62: f32[2, 1] = load %50
  %63: e4m3[2, 1] = cast %62
  store %36, %63
}
%65: e5m2[2, 2, 1] = view %37, _, _, _ axes(2, 0, 1) steps(1, 1, 1)
%66: e5m2[2, 1, 2] = view %65, _, _, _ axes(2, 0, 1) steps(1, 1, 1)
%67: i64 = add 1, %29
%68: i64 = mod %67, 2
%69: e5m2[1, 1, 1] = view %66, %68, 0, 0 axes(0, 1, 2) steps(2, 1, 2)
%70: e5m2[1, 1, 1] = acos %47
%71: f32[1, 1, 1] = cast %70
%72: e5m2[1, 1, 1] = cast %71
%73: e5m2 = min %45, e5m2(1)
%74: e5m2 = max %45, %45
if %49 {
  store %69, %72
}
store %38, %73, false
%78: i64 = mod %30, 3
%79: e5m2 = view %39, %78 axes(-1) steps(1)
store %79, %74
