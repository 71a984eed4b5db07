"""The rewriting of narrow stores in PTX text, which needs no toolchain."""

import pytest

from lanewise.backends.nvidia.stores import with_explicit_truncation


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("st.shared.b32 [%rd1+8], %rd2;", "{ .reg .b32 low0; cvt.u32.u64 low0, %rd2; st.shared.b32 [%rd1+8], low0; }"),
        (
            "@p st.global.b8 [ %rd1 ], { %rs2 };",
            "{ .reg .b8 low0; cvt.u8.u16 low0, %rs2; @p st.global.b8 [ %rd1 ], { low0 }; }",
        ),
        ("st.global.v2.b32 [%rd1], {%r2, %r3};", None),
        ("st.global.b16 [%rd1], 7;", None),
        ("st.global.L2::cache_hint.b32 [ %rd1 + 0 ], { %r2 }, %rd3;", None),
        (
            "st.global.L2::cache_hint.b16 [%rd1], %r2, %rd3;",
            "{ .reg .b16 low0; cvt.u16.u32 low0, %r2; st.global.L2::cache_hint.b16 [%rd1], low0, %rd3; }",
        ),
    ],
)
def test_no_store_truncates_its_register(store, expected):
    assert with_explicit_truncation(store) == (expected or store)
