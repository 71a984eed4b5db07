"""C spellings for names and text that came from any language."""

import re
from collections.abc import Iterable

from lanewise.hosts.names import ascii_name

# Keywords of C and C++, and the lower-case macros and declarations of the usual headers and compilers.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
    aligned_alloc at_quick_exit complex errno fd_mask fd_set h_addr imaginary linux math_errhandling noreturn on_exit
    open_memstream posix_memalign quick_exit sa_handler sa_sigaction sched_priority si_addr si_pid si_status si_uid
    si_value st_atime st_ctime st_mtime stderr stdin stdout timespec_get u_char u_int u_long u_short unix
"""
# The same by pattern: `EOF` and `PRId64`, `size_t` and `rand_r`, and the names of this host's own library.
_RESERVED_PATTERN = r"[A-Z][A-Z0-9_]*|(PRI|SCN)[diouxX]\w+|[a-z0-9]+_[trl]|u?int_\w+_t|lw_\w*"
_IS_RESERVED = re.compile("|".join([*_RESERVED.split(), _RESERVED_PATTERN])).fullmatch

# A package with one of these names would hide a system header, or share the prefix of its functions.
_SYSTEM_NAMES = """
    aio alloca assert clock complex cpio ctype cuda cuda_runtime devctl dirent dlfcn endian err errno error fcntl
    features fenv float fmtmsg fnmatch ftw getopt glob grp iconv inttypes iso646 langinfo libgen libintl limits locale
    malloc math memory monetary mqueue ndbm netdb nl_types omp poll pthread pwd regex sched search semaphore setjmp
    signal spawn stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string
    strings syslog tar termios tgmath threads time timer uchar ulimit unistd utime utmpx va wchar wctype wordexp
"""


def identifier(name: str) -> str:
    """Plain ASCII, with no underscore at its start, where C keeps names for itself."""
    spelled = re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)
    if not spelled[:1].isalpha():
        spelled = f"v{spelled}"
    return f"{spelled}_" if _IS_RESERVED(spelled) else spelled


def prefix(package: str) -> str:
    """It names the files, and starts the name of each function."""
    spelled = ascii_name(package).replace("-", "_")
    if spelled[0].isdigit() or spelled.lower().partition("_")[0] == "lw":
        return f"kernels_{spelled}"
    return f"{spelled}_kernels" if spelled.lower() in _SYSTEM_NAMES.split() else spelled


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def string(text: str) -> str:
    """An octal escape ends after three digits, unlike a hexadecimal one. `?` could start a trigraph."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in encoded(text))
    return f'"{"".join(escaped)}"'


def comment(lines: Iterable[str]) -> str:
    """It is ASCII, with nothing that could end it, nest in it or make a trigraph."""
    escaped = (line.encode("unicode_escape").decode() for line in lines)
    text = "\n * ".join(re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line) for line in escaped)
    return f"/* {text} */"
