tandem 1
kernel "fuzzed"
input in0: f16 rank(2)
input in1: f16 rank(1)
input in2: i32 rank(1)
output out3: f16 rank(2)
size g0
size g1
size g2
size in0.0
size in0.1
size in1.0
size out3.0
size out3.1

%15: i64 = axis $g0
%16: i64 = axis $g1
%17: i64 = axis $g2 sequential reduction
%18: f16[16, 64] = block in0 shape($in0.0, $in0.1) index(%15, %17) tile(8, 16) swizzle(32)
%19: f16[*] = block in1 shape($in1.0)
%20: i32[*] = block in2 shape(64)
%21: f16[16, 64] = block out3 shape($out3.0, $out3.1) index(%15, %16) tile(8, 16) swizzle(32)
%22: bool = first %17
%23: f32[16, 64] = scratch combine(add)
%24: f16[16, 64] = load %18
%25: bool[64, 64] = broadcast true
%26: i32[64] = view %20, _ axes(0) steps(1)
%27: i32[64] = load %26
%28: bool[64] = lt %27, i32(256)
%29: bool[64, 1] = reshape %28
%30: bool[64, 64] = broadcast %29
%31: bool[64, 64] = and %25, %30
%32: i32[64] = iota axis(0)
%33: i64 = mul %17, 64
%34: i32 = cast %33
%35: i32[64] = add %32, %34
%36: bool[64] = lt %35, i32(512)
%37: bool[1, 64] = reshape %36
%38: bool[64, 64] = broadcast %37
%39: bool[64, 64] = and %31, %38
%40: i32[64, 1] = reshape %27
%41: i32[64, 1] = mul %40, i32(512)
%42: i32[64, 64] = broadcast %41
%43: i32[1, 64] = reshape %35
%44: i32[64, 64] = broadcast %43
%45: i32[64, 64] = add %42, %44
%46: i64[64, 64] = cast %45
%47: f16[64, 64] = view %19, %46 axes(-1) steps(1)
%48: f16[64, 64] = load %47, %39
%49: f16[64, 64] = select %39, %48, f16(0)
if %22 {
  store %23, f32(0)
}
%52: f16[64, 64] = transpose %49 axes(1, 0)
%53: f32[16, 64] = load %23
%54: f32[16, 64] = dot %24, %52, %53
store %23, %54
%56: bool = last %17
if %56 {
  %58: f32[16, 64] = load %23
  %59: f16[16, 64] = cast %58
  store %21, %59
}
