"""A page's interpreter. It runs each file that its input names in one `__main__`, and answers with any error."""

import importlib
import json
import os
import sys
import traceback
import types
from pathlib import Path


def serve(printed):
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(printed, os.O_WRONLY | os.O_APPEND), 1)
    sys.path[0], sys.argv[:] = os.getcwd(), [""]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    for request in requests:
        path, failure = json.loads(request), None
        importlib.invalidate_caches()
        try:
            exec(compile(Path(path).read_bytes(), path, "exec"), vars(main))
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
            failure = traceback.format_exc()
        sys.stdout.flush()
        print(json.dumps(failure), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
