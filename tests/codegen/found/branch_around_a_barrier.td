# PoCL lost stores when two related branches stood on either side of a barrier.
tandem 1
kernel "fuzzed"
output out: f32 rank(3)
size g0
size out.0
size out.1
size out.2
%6: i64 = axis $g0
%7: f32[3, 2, 8] = block out shape($out.0, $out.1, $out.2) index(%6, 0, 0)
%8: i64[5, 2] = scratch
%9: i32[5, 2] = iota axis(1)
%10: i64[5, 2] = cast %9
%11: i32[5, 2] = iota axis(1)
%12: i64[5, 2] = cast %11
store %8, %10
%14: i64[5, 2] = atomic %8, %12 combine(or)
%15: i64[5, 2] = load %8
%16: bf16[5, 2] = cast %15
%17: bf16[1, 10] = reshape %16
%18: bf16[2, 10] = broadcast %17
%19: bf16[20] = reshape %18
%20: bf16[12] = slice %19 starts(0) steps(1)
%21: bf16[3, 2, 2] = reshape %20
%22: i32[3, 2, 8] = iota axis(2)
%23: bf16[3, 2, 8] = cast %22
%24: f32[3, 2, 8] = broadcast f32(0)
%25: f32[3, 2, 8] = dot %21, %23, %24
store %7, %25
