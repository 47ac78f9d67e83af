tandem 1
kernel "gemm"
source "gemm.c"
input a: f16 rank(2) @9
input b: f16 rank(2) @11
output out: f16 rank(2) @12
size k
size m
size n
prefer stages 4

%rows: i64 = cdiv $m, 128
%i: i64 = axis %rows
%columns: i64 = cdiv $n, 256
%j: i64 = axis %columns
%steps: i64 = cdiv $k, 64
%step: i64 = axis %steps sequential reduction
%a: f16[128, 64] = block a shape($m, $k) index(%i, %step) move_inside(0) tile(8, 64) swizzle(128) @9
%b: f16[256, 64] = block b shape($n, $k) index(%j, %step)
%out: f16[128, 256] = block out shape($m, $n) index(%i, %j) move_inside(0)
%acc: f32[128, 256] = scratch combine(add)
%first: bool = first %step
if %first {
  store %acc, f32(0)
}
%1: f16[128, 64] = load %a
%2: f16[256, 64] = load %b
%3: f16[64, 256] = transpose %2 axes(1, 0)
%4: f32[128, 256] = load %acc
%5: f32[128, 256] = dot %1, %3, %4 @16
store %acc, %5
%last: bool = last %step
if %last {
  %6: f32[128, 256] = load %acc
  %7: f16[128, 256] = cast %6
  store %out, %7
}
