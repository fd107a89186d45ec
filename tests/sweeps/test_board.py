import json
import re
import socket
import subprocess
import sys
from urllib.parse import parse_qs, urlencode, urlparse
from urllib.request import ProxyHandler, build_opener

from stopping import wait_for
from support import drl, train

from drlcli.cli.main import main

fetch = build_opener(ProxyHandler({})).open


def test_the_board_opens_on_its_pins_and_has_a_row_for_each_run():
    for algo in ("ppo", "dqn"):  # two sweeps, whose members have one name
        train(algo, f"hydra.run.dir=outputs/{algo}/seed=0")
    command = [sys.executable, "-m", "drlcli", "board", "port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as board:
        try:
            found = (re.search(r"http://localhost:\d+", line) for line in board.stderr)
            address = next(filter(None, found))[0]

            def ask(path):
                return json.load(fetch(f"{address}/data/{path}"))

            def rows():
                request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 9}
                query = urlencode({"request": json.dumps(request)})
                return ask(f"plugin/hparams/session_groups?{query}")["sessionGroups"]

            wait_for(lambda: len(ask("plugin/scalars/tags")) == 2)
            tags = ask("plugin/scalars/tags")
            assert tags.keys() == {"ppo/seed=0", "dqn/seed=0"}
            pinned = json.loads(parse_qs(urlparse(fetch(address).url).query)["pinnedCards"][0])
            assert pinned[0]["tag"] == "train/return"
            assert {card["tag"] for card in pinned} <= tags["ppo/seed=0"].keys()

            dqn, ppo = sorted(rows(), key=lambda row: row["hparams"]["algo.name"])
            assert "algo.clip_eps" in ppo["hparams"] and "algo.double" in dqn["hparams"]
            for row in (dqn, ppo):
                assert "eval/return" in {each["name"]["tag"] for each in row["metricValues"]}
        finally:
            board.terminate()


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = drl("board", ".", f"port={taken.getsockname()[1]}")
    assert done.returncode == 2
    assert "port=N" in done.stderr


def test_a_missing_folder_is_explained(capsys):
    assert main(["board"]) == 2
    assert "drl train" in capsys.readouterr().err
