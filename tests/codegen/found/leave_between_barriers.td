tandem 1
kernel "fuzzed"
input in0: u16 rank(3)
output out3: u16 rank(4)
size g0
size g1
size in0.0
size in0.1
size in0.2
size out3.0
size out3.1
size out3.2
size out3.3

%14: i64 = axis $g0
%15: i64 = axis $g1 sequential reduction
%16: u16[*, *, *] = block in0 shape($in0.0, $in0.1, $in0.2)
%17: u16[16, 12, 3] = block out3 shape($out3.0, $out3.1, $out3.2, $out3.3) index(%14, 0, 0, 0) squeezed(0)
%18: u16[16, 12, 3] = scratch local
%19: i64 = mod %15, 3
%20: i64 = mul %19, 12
%21: u16[16, 12, 3] = view %16, 0, %20, 0 axes(0, 1, 2) steps(1, 1, 1)
%22: u16[16, 12, 3] = load %21
store %18, %22
%24: i64 = scratch local
store %24, 1
while {
  %27: i64 = load %24
  %28: bool = lt 0, %27
} do %28 {
  %29: u16[16, 12, 3] = load %18
  store %18, %29
  %31: i64 = load %24
  %32: i64 = sub %31, 1
  store %24, %32
}
%34: bool = first %15
%35: u16[16, 12, 3] = scratch combine(add)
%36: u16[16, 12, 3] = load %18
if %34 {
  store %35, u16(0)
}
%39: u16[16, 12, 3] = load %35
%40: u16[16, 12, 3] = add %39, %36
store %35, %40
%42: bool = last %15
if %42 {
  %44: u16[16, 12, 3] = load %35
  store %17, %44
}
