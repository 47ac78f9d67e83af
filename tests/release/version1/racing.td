tandem 1
kernel "racing"
source "race.c"
output out: f32 rank(1) @4

%3: i64 = axis 2 @3
%out: f32[4] = block out shape(4) @4
%5: f32 = cast %3 @4
store %out, %5 @4
