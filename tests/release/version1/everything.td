# Every kind of line that version 1 has.
tandem 1
kernel "every \"thing\" \303\251"
input table: i32 rank(1)
input x: f32 rank(3)
output y: f32 rank(3) alias(x) partial
output bins: i32 rank(1)
size n
size table.0
scalar scale: f32

%positive: bool = lt 0, $n
require %positive "n is positive"
%i: i64 = axis 2
%table: i32[*] = block table shape($table.0) fill(-1)
%entry: i32 = view %table, %i axes(-1) steps(1)
%count: i32 = load %entry
%steps: i64 = cast %count
%t: i64 = axis %steps sequential
%x: f32[4, 8] = block x shape(2, $n, 8) index(%i, %t, 0) offset(0, 1, 0) squeezed(0) halo(0, 1) halo_end(0, 2) fill(-inf) transpose(1, 0) tile(2, 2)
%y: f32[4, 8] = block y shape(2, $n, 8) index(%i, %t, 0) squeezed(0)
%bins: i32[16] = block bins shape(16)
%where: i64 = start %x axis(1)
%column: i64[4, 8] = iota axis(1)
%mask: bool[4, 8] = le %column, %where
%v: f32[4, 8] = load %x, %mask
%scaled: f32[4, 8] = fma %v, $scale, f32(1.5e-3)
%top: f32[4, 1] = reduce %scaled combine(max) axis(1)
%wide: f32[4, 8] = broadcast %top
%running: f32[4, 8] = scan %wide combine(add) axis(0)
%left: f32[4, 4] = slice %running starts(0, 1) steps(1, 2)
%both: f32[4, 8] = concat %left, %left axis(1)
%square: f32[4, 8] = dot %left, %both, %v tf32
%state: f32[4, 8] = scratch local
store %state, %square
%j: i64 = for 0, 3, 2 {
  %row: f32[8] = view %state, %j, _ axes(-1, 0) steps(1, 1)
  %even: bool = eq %j, 0
  if %even {
    store %row, f32(0x7fc00001)
  } else {
    store %row, f32(-0), true
  }
}
%fuel: u8 = scratch local
store %fuel, u8(2)
while {
  %f: u8 = load %fuel
  %more: bool = ne %f, u8(0)
} do %more {
  %f~2: u8 = load %fuel
  %less: u8 = sub %f~2, u8(1)
  store %fuel, %less
}
%flat: i64[32] = reshape %column
%picked: i32[32] = view %bins, %flat axes(-1) steps(1)
%old: i32[32] = atomic %picked, i32(1) combine(add)
%one: i32 = view %bins, 15 axes(-1) steps(1)
%seen: i32 = atomic %one, i32(7), _, i32(0)
%result: f32[4, 8] = load %state
%bits: u32[4, 8] = bitcast %result
%chosen: f32[4, 8] = select %mask, %result, f32(nan)
store %y, %chosen, %mask
print %i, %bits "at {}: {}"
assert %positive "it still is"
