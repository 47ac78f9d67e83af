tandem 1
kernel "fuzzed"
input in0: f64 rank(3)
output out1: f64 rank(3)
input in2: f64 rank(4)
output out3: f32 rank(3)
output out4: f32 rank(3)
output out5: f16 rank(1)
output out6: bf16 rank(4)
output out7: bf16 rank(4)
input in9: i8 rank(2)
input in10: i8 rank(2)
output out11: f32 rank(4)
output out12: i32 rank(3)
size g0
size g1
size g2
size in0.0
size in0.1
size in0.2
size in10.0
size in10.1
size in2.0
size in2.1
size in2.2
size in2.3
size in9.0
size in9.1
size out11.0
size out11.1
size out11.2
size out11.3
size out12.0
size out12.1
size out12.2
size out4.0
size out4.1
size out4.2
size out5.0
size out6.0
size out6.1
size out6.2
size out6.3
size out7.0
size out7.1
size out7.2
size out7.3

%45: i64 = axis $g0
%46: i64 = axis $g1
%47: i64 = axis $g2 sequential
%48: f64[33, 8] = block in0 shape($in0.0, $in0.1, $in0.2) index(%47, %45, %46) squeezed(0) move_inside(1, 2) transpose(1, 0) tile(8, 3) transpose(2, 0, 3, 1)
%49: i64 = sub 2, %45
%50: f64[41, 16] = block out1 shape(1, 41, 48) index(%46, 0, %49) squeezed(0) transpose(0, 1) tile(1, 4) swizzle(32)
%51: i64 = sub 2, %47
%52: f64[33, 8] = block in2 shape($in2.0, $in2.1, $in2.2, $in2.3) index(%51, %45, 0, %46) squeezed(0, 3) fill(1)
%53: f32[33, 8] = block out3 shape(3, 33, 8) index(%45, 0, %46) squeezed(0) fill(-2)
%54: f32[33, 8] = block out4 shape($out4.0, $out4.1, $out4.2) index(%46, %45, 0) squeezed(0)
%55: f16[*] = block out5 shape($out5.0)
%56: bf16[33, 8] = block out6 shape($out6.0, $out6.1, $out6.2, $out6.3) index(%46, %45, 0, 0) squeezed(0, 1)
%57: bf16[33, 8] = block out7 shape($out7.0, $out7.1, $out7.2, $out7.3) index(%47, %46, %45, 0) squeezed(0, 1)
%58: i8[*, *] = block in9 shape($in9.0, $in9.1)
%59: i8[*, *] = block in10 shape($in10.0, $in10.1)
%60: f32[1, 2] = block out11 shape($out11.0, $out11.1, $out11.2, $out11.3) index(0, 0, %45, %46) squeezed(2, 3) tile(2)
%61: i32[33, 8] = block out12 shape($out12.0, $out12.1, $out12.2) index(%49, 0, %46) squeezed(0) tile(3, 4)
%62: f64[33, 8] = view %50, 8, 3 axes(0, 1) steps(1, 1)
%63: f64[33, 8] = load %48
%64: f64[33, 8] = cosh %63
store %62, %64
%66: f64[33, 8] = load %52
%67: bool[33, 8] = lt %66, %63
%68: f32[33, 8] = cast %67
%69: f32[33, 8] = tan %68
store %53, %69
%71: f32[33, 8] = acos %68
store %54, %71
%73: f16[33, 8] = cast %67
%74: i64[33, 8] = cast %73
%75: i64[33, 8] = mod %74, 65
%76: f16[33, 8] = view %55, %75 axes(-1) steps(1)
%77: i64[33, 8] = iota axis(1)
%78: i64[33, 8] = mod %77, 3
%79: bool[33, 8] = ne %78, 1
%80: f16[33, 8] = atomic %76, %73, %79 combine(max)
%81: bf16[33, 8] = cast %67
%82: bf16[33, 8] = cos %81
%83: i64[33, 8] = iota axis(0)
%84: i64[33, 8] = mod %83, 3
%85: bool[33, 8] = ne %84, 1
store %56, %82, %85
%87: bool = last %47
%88: bf16[33, 8] = cosh %81
if %87 {
  store %57, %88
}
%91: i32[2, 1] = scratch local
%92: i32[2, 1] = broadcast i32(0)
%93: i32[33, 8] = cast %67
%94: i32[33, 8] = scan %93 combine(mul) axis(1)
store %91, %92
%96: i64 = add 4, %46
%97: i64 = mod %96, 6
%98: i64 = for 0, %97, 1 {
  %99: i8[1, 2] = view %58, %98, 0 axes(0, 1) steps(1, 1)
  %100: i8[1, 2] = load %99
  %101: i8[2, 1] = transpose %100 axes(1, 0)
  %102: i8[1, 1] = view %59, %98, 0 axes(0, 1) steps(1, 1)
  %103: i8[1, 1] = load %102
  %104: i32[2, 1] = load %91
  %105: i32[2, 1] = dot %101, %103, %104
  store %91, %105
}
%107: i32[2, 1] = load %91
%108: i32[1, 2] = transpose %107 axes(1, 0)
%109: f32[1, 2] = cast %108
%110: f32[1, 2] = tanh_approx %109
store %60, %110
store %61, %94
