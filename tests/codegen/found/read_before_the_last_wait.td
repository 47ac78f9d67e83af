tandem 1
kernel "fuzzed"
input in0: bf16 rank(2)
input in1: bf16 rank(2)
output out2: f16 rank(2)
size g0
size g1
size g2
size in0.0
size in0.1
size in1.0
size in1.1
size out2.0
size out2.1

%11: i64 = axis $g0
%12: i64 = axis $g1
%13: i64 = axis $g2 sequential reduction
%14: bf16[8, 128] = block in0 shape($in0.0, $in0.1) index(%11, %13)
%15: bf16[128, 128] = block in1 shape($in1.0, $in1.1) index(%12, %13)
%16: f16[8, 128] = block out2 shape($out2.0, $out2.1) index(%11, %12) tile(8, 32) swizzle(64)
%17: bool = first %13
%18: f32[8, 128] = scratch combine(add)
%19: bf16[8, 128] = load %14
%20: bf16[128, 128] = load %15
if %17 {
  store %18, f32(0)
}
%23: bf16[128, 128] = transpose %20 axes(1, 0)
%24: f32[8, 128] = load %18
%25: f32[8, 128] = dot %19, %23, %24
store %18, %25
%27: bool = last %13
if %27 {
  %29: f32[8, 128] = load %18
  %30: f16[8, 128] = cast %29
  store %16, %30
}
