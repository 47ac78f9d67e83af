tandem 1
kernel "fuzzed"
input in0: f16 rank(2)
output out1: f32 rank(2)
size g0

%1: i64 = axis $g0 sequential
%2: f16[64, 200] = block in0 shape(64, 200) index(%1, 0)
%3: f32[32, 200] = block out1 shape(32, 200) index(0, 0)
%4: f32[32, 200] = scratch local
%5: i32[32, 64] = iota axis(1)
%6: f16[32, 64] = cast %5
%7: f16[64, 200] = load %2
store %4, f32(0)
%8: i64 = for 0, 2, 1 {
  %9: f32[32, 200] = load %4
  %10: f32[32, 200] = dot %6, %7, %9
  store %4, %10
}
%11: f32[32, 200] = load %4
store %3, %11
