tandem 1
kernel "sum_of_squares"
source "./tests/release/sum_of_squares.h"
input x: f32 rank(2) @10
output out: f32 rank(1) @11
size m @9
scalar scale: f32 @12

%5: i64 = cdiv $m, 2 @9
%6: i64 = axis %5 @9
%x: f32[2, 96] = block x shape($m, 96) index(%6, 0) @10
%out: f32[2] = block out shape($m) index(%6) @11
%9: f32[2, 96] = load %x @12
%10: f32[2, 96] = mul %9, $scale @12
%11: f32[2, 96] = mul %10, %10 @13
%12: f32[2, 1] = reduce %11 combine(add) axis(1) @13
%13: f32[2] = reshape %12 @13
store %out, %13 @13
