tandem 1
kernel "fuzzed"
input in0: f32 rank(2)
output out1: f32 rank(3)
input in3: f16 rank(2)
output out5: f32 rank(3)
input in6: u64 rank(2)
input in8: u64 rank(2)
output out10: bool rank(3)
output out11: bool rank(4)
size g0
size g1
size g2
size in0.0
size in0.1
size in6.0
size in6.1
size in8.0
size in8.1
size out1.0
size out1.1
size out1.2
size out10.0
size out10.1
size out10.2
size out11.0
size out11.1
size out11.2
size out11.3
size out5.0
size out5.1
size out5.2
scalar scalar: f32

%38: bool = eq $g1, 3
require %38 "g1 is 3, as when it was traced"
%40: bool = eq $g2, 3
require %40 "g2 is 3, as when it was traced"
%42: i64 = axis $g0 sequential
%43: i64 = axis $g1 sequential
%44: i64 = axis $g2
%45: f32[*, *] = block in0 shape($in0.0, $in0.1)
%46: f32[20, 24] = block out1 shape($out1.0, $out1.1, $out1.2) index(%43, %44, %42) squeezed(1)
%47: i64 = floor_div %44, 2
%48: f16[16, 2] = block in3 shape(44, 12) index(%47, %42)
%49: f32[17, 2] = block out5 shape($out5.0, $out5.1, $out5.2) index(%44, 0, 0) offset(0, 0, 1) squeezed(0) halo(0, 0, 1)
%50: u64[*, 16] = block in6 shape($in6.0, $in6.1) index(0, %43)
%51: u64[*, 16] = block in8 shape($in8.0, $in8.1)
%52: bool[34, 16] = block out10 shape($out10.0, $out10.1, $out10.2) index(%44, 0, %42) squeezed(0)
%53: i64 = sub 2, %44
%54: bool[17, 39] = block out11 shape($out11.0, $out11.1, $out11.2, $out11.3) index(%53, %43, 0, 0) squeezed(0, 1) fill(true)
%55: i64 = add 1, %42
%56: i64 = mod %55, 4
%57: f32 = mul $scalar, f32(-2)
%58: i64 = cast %57
%59: i64 = add %56, %58
%60: i64[16] = iota axis(0)
%61: i64[16] = add %60, 4
%62: i64[16] = mod %61, 24
%63: i64[16] = sub 23, %62
%64: i64[1, 16] = reshape %63
%65: i64[17, 16] = broadcast %64
%66: f32[17, 16] = view %46, %59, %65 axes(0, -1) steps(1, 1)
%67: i64 = add 1, %44
%68: i64 = mod %67, 3
%69: i64 = mul %68, 16
%70: f32[17, 16] = view %45, 0, %69 axes(0, 1) steps(1, 1)
%71: f32[17, 16] = load %70
%72: f32[17, 16] = atomic %66, %71 combine(max)
%73: f16[16, 2] = scratch
%74: f16[16, 2] = load %48
%75: f16[17, 16] = cast %71
%76: f32[17, 16] = load %66
%77: f32[17, 16] = add %72, %76
store %73, %74
%79: bool = first %42
%80: bool = first %43
%81: bool = and %79, %80
%82: f32[17, 2] = scratch
%83: f16[16, 2] = load %73
if %81 {
  store %82, f32(0)
}
%86: f32[17, 2] = load %82
%87: f32[17, 2] = dot %75, %83, %86
store %82, %87
%89: bool = last %42
%90: bool = last %43
%91: bool = and %89, %90
if %91 {
  %93: f32[17, 2] = load %82
  store %49, %93
}
%95: u64[17, 16] = scratch local
%96: u64[17, 16] = cast %77
%97: i64 = add 2, %44
%98: i64 = mod %97, 3
%99: u64[1, 16] = view %50, %98, 0 axes(0, 1) steps(1, 1)
%100: u64[1, 16] = load %99
%101: u64[17, 16] = broadcast %100
%102: u64[17, 16] = shl %96, %101
store %95, %102
%104: i64 = for 0, 4, 1 {
  %105: u64[17, 16] = load %95
  %106: i64 = mul %104, 17
  %107: u64[17, 16] = view %51, %106, 0 axes(0, 1) steps(1, 1)
  %108: u64[17, 16] = load %107
  %109: u64[17, 16] = max %105, %108
  store %95, %109
}
%111: bool[34, 16] = scratch
%112: u64 = cast $scalar
%113: u64[17, 16] = broadcast %112
%114: u64[34, 16] = concat %102, %113 axis(0)
%115: u64[17, 16] = iota axis(1)
%116: u64[17, 16] = load %95
%117: u64[17, 16] = neg %116
%118: u64[17, 16] = floor_div %115, %117
%119: u64[1, 272] = reshape %118
%120: u64[2, 272] = broadcast %119
%121: u64[34, 16] = reshape %120
%122: bool[34, 16] = ne %114, %121
%123: bool[17, 16] = ne %118, %112
if %81 {
  store %111, true
}
%126: bool[34, 16] = load %111
%127: bool[34, 16] = xor %126, %122
store %111, %127
store %52, %127
%130: bool[17, 39] = view %54, _, _ axes(0, 1) steps(1, 1)
%131: bool[17, 16] = view %130, 0, 8 axes(0, 1) steps(1, 2)
store %131, %123
