tandem 1
kernel "fuzzed"
input in0: f32 rank(2)
output out1: i64 rank(1)
size in0.0
size in0.1
size out1.0

%6: f32[64, 12] = block in0 shape($in0.0, $in0.1)
%7: i64[12] = block out1 shape($out1.0)
%8: f32[64, 12] = load %6
%9: i32[64, 12] = cast %8
%10: i32[64, 12] = cdiv %9, i32(2)
%11: i32[64, 12] = neg %10
%12: i32[1, 12] = reduce %11 combine(max) axis(0)
%13: i32[64, 12] = broadcast %12
%14: bool[64, 12] = eq %11, %13
%15: i32[64, 12] = iota axis(0)
%16: i32[64, 12] = select %14, %15, i32(64)
%17: i32[1, 12] = reduce %16 combine(min) axis(0)
%18: i64[1, 12] = cast %17
%19: i64[12] = reshape %18
store %7, %19
