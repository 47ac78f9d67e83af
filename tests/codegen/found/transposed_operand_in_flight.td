tandem 1
kernel "fuzzed"
input in0: f16 rank(2)
input in1: f16 rank(2)
input in2: i32 rank(1)
output out3: f32 rank(2)
size g0
size g1
size g2
size in0.0
size in0.1
size in1.0
size in1.1
size out3.0
size out3.1

%15: i64 = axis $g0
%16: i64 = axis $g1
%17: i64 = axis $g2 sequential
%18: f16[88, 64] = block in0 shape($in0.0, $in0.1) index(%15, %17) tile(8, 16) swizzle(32)
%19: f16[*, *] = block in1 shape($in1.0, $in1.1)
%20: i32[*] = block in2 shape(128)
%21: f32[88, 128] = block out3 shape($out3.0, $out3.1) index(%15, %16) tile(8, 16) swizzle(64)
%22: bool = first %17
%23: f32[88, 128] = scratch
%24: f16[88, 64] = load %18
%25: bool[128, 64] = broadcast true
%26: i32[128] = view %20, _ axes(0) steps(1)
%27: i32[128] = load %26
%28: i32[128, 1] = reshape %27
%29: i64[128, 1] = cast %28
%30: i64[128, 64] = broadcast %29
%31: i32[64] = iota axis(0)
%32: i64 = mul %17, 64
%33: i32 = cast %32
%34: i32[64] = add %31, %33
%35: i32[1, 64] = reshape %34
%36: i64[1, 64] = cast %35
%37: i64[128, 64] = broadcast %36
%38: f16[128, 64] = view %19, %30, %37 axes(-1, -1) steps(1, 1)
%39: f16[128, 64] = load %38, %25
%40: f16[128, 64] = select %25, %39, f16(2)
if %22 {
  store %23, f32(0)
}
%43: f16[64, 128] = transpose %40 axes(1, 0)
%44: f32[88, 128] = load %23
%45: f32[88, 128] = dot %24, %43, %44
store %23, %45
%47: bool = last %17
if %47 {
  %49: f32[88, 128] = load %23
  store %21, %49
}
