tandem 1
kernel "fuzzed"
input in1: i32 rank(1)
input in0: u8 rank(2)
output out2: f32 rank(2)
output out3: u8 rank(3)
output out4: bf16 rank(3)
size g0
size g1
size in0.0
size in0.1
size out3.0
size out3.1
size out3.2
size out4.0
size out4.1
size out4.2
scalar scalar: f32

%20: bool = eq $g1, 3
require %20 "g1 is 3, as when it was traced"
%22: i64 = axis $g0
%23: i64 = axis $g1
%24: i32[*] = block in1 shape(3)
%25: i32 = view %24, %23 axes(-1) steps(1)
%26: i32 = load %25
%27: i64 = cast %26
%28: u8[48, 128] = block in0 shape($in0.0, $in0.1) index(0, %27) tile(128) swizzle(128)
%29: f32[48, 136] = block out2 shape(133, 347) index(%23, %22)
%30: u8[128, 48] = block out3 shape($out3.0, $out3.1, $out3.2) index(%22, 0, %23) offset(0, 0, 2) squeezed(0) halo(0, 0, 1) fill(0)
%31: i64 = sub 2, %22
%32: bf16[128, 48] = block out4 shape($out4.0, $out4.1, $out4.2) index(%23, %31, 0) squeezed(0) transpose(1, 0) tile(3, 4)
%33: f32[136, 48] = view %29, _, _ axes(1, 0) steps(1, 1)
%34: i64 = add 4, %22
%35: i64 = mod %34, 9
%36: f32 = mul $scalar, f32(-2)
%37: i64 = cast %36
%38: i64 = add %35, %37
%39: f32[128, 48] = view %33, %38, 0 axes(0, 1) steps(1, 1)
%40: u8[128, 48] = view %28, _, _ axes(1, 0) steps(1, 1)
%41: u8[128, 48] = load %40
%42: f32[128, 48] = cast %41
%43: f32[128, 48] = tanh_approx %42
%44: u8[128, 48] = slice %41 starts(0, 47) steps(1, -1)
%45: u8[128, 48] = or %41, %44
%46: u8[128, 48] = sign %45
%47: bf16[128, 48] = cast %41
%48: bf16[128, 48] = cos %47
store %39, %43
if true {
  store %30, %46
}
store %32, %48
