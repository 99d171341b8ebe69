"""serve.py SCRIPT: keeps a Python peer running for ./dev bench, since importing one takes seconds.

Each line that it reads is a call in JSON, [FUNCTION, ARGUMENT...], of a function that SCRIPT
defines. It answers with a line of JSON that holds the result.
"""

import json
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import TextIO


def serve(script: Path, requests: TextIO, answers: TextIO) -> None:
    sys.path.insert(0, str(script.parent))
    peer = import_module(script.stem)
    for request in requests:
        function, *arguments = json.loads(request)
        print(json.dumps(getattr(peer, function)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    output = sys.stdout
    with redirect_stdout(sys.stderr):  # Whatever the libraries print is no answer.
        serve(Path(sys.argv[1]), sys.stdin, output)
