"""A GTP engine with a fixed behaviour at `genmove`.

Usage: python scripted_engine.py hang|exit|illegal|unparsable|resign|pass
"""

import sys
import time

# Repeating C3 is illegal once the point is occupied.
GENMOVE_RESPONSES = {"illegal": "C3", "unparsable": "hello"}

behaviour = sys.argv[1]
for line in sys.stdin:
    response = "="
    if line.startswith("genmove"):
        if behaviour == "exit":
            break
        if behaviour == "hang":
            time.sleep(600)
        response += GENMOVE_RESPONSES.get(behaviour, behaviour)
    elif line.startswith("final_status_list"):
        response = "? unknown command"
    print(response, end="\r\n\r\n", flush=True)
