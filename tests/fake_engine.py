"""A GTP engine that plays the answers it is given, then passes.

python fake_engine.py [A1 B2 resign crash hang ...] [dead=A1]
"""

import sys
import time

script = [word for word in sys.argv[1:] if "=" not in word]
dead = [word.removeprefix("dead=") for word in sys.argv[1:] if "=" in word]
for line in sys.stdin:
    command, answer = line.split()[0], "= "
    if command == "clear_board":
        moves = iter(script)
    elif command == "genmove":
        answer += (move := next(moves, "pass"))
        if move == "crash":
            sys.exit("out of luck")
        time.sleep(60 * (move == "hang"))
    elif command == "final_status_list":
        answer += " ".join(dead)
    elif command == "set_random_seed":
        answer = "? unknown command"
    print(answer, end="\r\n\r\n", flush=True)
