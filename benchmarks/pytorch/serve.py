"""PyTorch's side of ./dev bench, which stays running because importing it takes seconds.

It prints a line of JSON with its rows, and then one in answer to each line of JSON that it reads:

    ["measure", ROW, SECONDS]    the nanoseconds that the row takes
    ["export", MODEL, PATH]      null, once the .pt2 file is written
"""

import json
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO


def serve(requests: TextIO, answers: TextIO) -> None:
    import modes

    rows = dict(modes.ROWS)
    exporters = {}
    if find_spec("transformers"):
        import models

        rows |= models.ROWS
        exporters = {name: model.export for name, model in models.MODELS.items()}

    print(json.dumps({"rows": list(rows), "models": list(exporters)}), file=answers, flush=True)
    for request in requests:
        verb, name, argument = json.loads(request)
        answer = None
        if verb == "measure":
            answer = rows[name].measure(argument)
        else:
            exporters[name](Path(argument))
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    output = sys.stdout
    with redirect_stdout(sys.stderr):  # Whatever the libraries print is no answer.
        serve(sys.stdin, output)
