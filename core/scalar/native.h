/* Template: what every type that C itself has does alike. */

TD_FN td_bool F(eq)(T a, T b) { return a == b; }
TD_FN td_bool F(ne)(T a, T b) { return a != b; }
TD_FN td_bool F(lt)(T a, T b) { return a < b; }
TD_FN td_bool F(le)(T a, T b) { return a <= b; }
TD_FN T F(select)(td_bool condition, T a, T b) { return condition ? a : b; }

TD_FN td_bool CAST_TO(BOOL)(T a) { return a != 0; }
TD_FN td_f32 CAST_TO(F32)(T a) { return (td_f32)a; }
TD_FN td_f64 CAST_TO(F64)(T a) { return (td_f64)a; }
