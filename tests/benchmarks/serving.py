"""`omdkit serve --preset live` beside an empty route, and the load that `endurance` puts on it."""

import asyncio
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import uvloop
from measuring import table
from servers import Client, Server, examples

EMPTY = """
import sys, uvicorn
from fastapi import FastAPI
from omdkit_serve.command import listening

app = FastAPI()

@app.post("/predict")
async def empty():
    return {}

listener = listening("127.0.0.1", 0)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)
uvicorn.Server(config).run([listener])
"""
SECONDS, TURNS = 3, 3
ROWS = [(json.dumps(row["x"]), json.dumps(row["y"])) for row in examples(20_000)]
_rows, _ids, _rng = cycle(ROWS), count(), np.random.default_rng(0)


def _scored(size):
    return [("/predict", [f'{{"x":{x}}}' for x, _ in islice(_rows, size)])]


def _learned(size):
    return [("/learn", [f'{{"x":{x},"y":{y}}}' for x, y in islice(_rows, size)])]


def _ticketed(size):
    rows = [(next(_ids), *row) for row in islice(_rows, size)]
    return [
        ("/predict", [f'{{"id":{id},"x":{x}}}' for id, x, _ in rows]),
        ("/label", [f'{{"id":{id},"y":{y}}}' for id, _, y in rows]),
    ]


WORK = {
    "`/predict`": _scored,
    "`/predict` with an id, and `/label`": _ticketed,
    "`/learn`": _learned,
}


async def _connection(port, work, size, until, latencies):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.perf_counter() < until:
        for path, rows in work(size):
            body = rows[0] if size == 1 else f"[{','.join(rows)}]"
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            began = time.perf_counter()
            writer.write(f"{head}\r\n\r\n{body}".encode())
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", answer)[1]))
            latencies.append(time.perf_counter() - began)
    writer.close()


def load(port, work, size, connections, seconds=SECONDS):
    """Rows a second, and the 99th percentile of the latency in ms."""
    latencies, began = [], time.perf_counter()

    async def together():
        each = port, work, size, began + seconds, latencies
        await asyncio.gather(*(_connection(*each) for _ in range(connections)))

    uvloop.run(together())
    return size * len(latencies) / (time.perf_counter() - began), 1e3 * np.quantile(latencies, 0.99)


def throughput(folder):
    empty, served = Server("", command=("-c", EMPTY)), Server(folder, "--preset", "live")
    with empty, served:
        load(served.port, _learned, 100, 1)
        for size, connections in (1, 1), (1, 16), (1, 64), (100, 4):
            jobs = [(empty.port, _scored), *((served.port, work) for work in WORK.values())]
            turns = [[load(*job, size, connections) for job in jobs] for _ in range(TURNS)]
            (rate, late), *best = map(max, zip(*turns, strict=True))
            cells = [f"{served:,.0f} ({served / rate:.2f}), {p99:.1f} ms" for served, p99 in best]
            yield [str(size), str(connections), f"{rate:,.0f}, {late:.1f} ms", *cells]


def _megabytes(server):
    return (
        int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024
    )


def _texts(size):
    """Twelve words each, by Zipf's law, from a vocabulary with no end."""
    texts = (" ".join(map("w{}".format, words)) for words in _rng.zipf(1.2, (size, 12)).tolist())
    rows = [(next(_ids), text, int("w3 " in text)) for text in texts]
    return [
        ("/predict", [f'{{"id":{id},"x":{{"t":"{text}"}}}}' for id, text, _ in rows]),
        ("/label", [f'{{"id":{id},"y":{y}}}' for id, _, y in rows]),
    ]


def _longest_waits(server, path, body):
    """While this is asked for: its seconds, and the longest of a /learn and of /health."""

    def longest(*asked):
        client, most = Client(server.port), 0.0
        while not slow.done():
            began = time.perf_counter()
            client(*asked)
            most = max(most, time.perf_counter() - began)
            time.sleep(0.005)
        return most

    row = {"x": {"t": "w1 w2 w3 w4"}, "y": 1}
    Client(server.port)("/learn", row)
    with ThreadPoolExecutor(3) as pool:
        slow = pool.submit(_drained, server.port, path, body)
        waits = [pool.submit(longest, *asked) for asked in (("/learn", row), ("/health",))]
        return slow.result(), *(wait.result() for wait in waits)


def _drained(port, path, body):
    began, link = time.perf_counter(), Client(port).connection
    link.request(*(("GET", path) if body is None else ("POST", path, json.dumps(body))))
    answer = link.getresponse()
    while answer.read(2**20):
        pass
    assert answer.status == 200
    return time.perf_counter() - began


def million_rows(folder):
    flags = "--task", "binary", "--keep-hours", 10 / 3600
    with (server := Server(folder, *flags)) as client:
        sizes = []
        for goal in 100_000, 250_000, 500_000, 750_000, 1_000_000:
            while (rounds := client("/status")["rounds"]) < goal:
                load(server.port, _texts, 100, 4, 1)
            disk = sum(path.stat().st_size for path in folder.glob("[!.]*"))
            sizes.append([f"{rounds:,}", f"{_megabytes(server):.0f}", f"{disk / 2**20:.0f}"])
        began, bad = time.perf_counter(), [{"x": {"t": "a"}, "y": y} for y in (1, "typo")]
        assert {client.ask("/learn", bad)[0] for _ in range(1000)} == {422}
        each = f"and 1,000 refused lists, at {time.perf_counter() - began:.1f} ms each"
        sizes.append([each, f"{_megabytes(server):.0f}", ""])
        table(["Labels learned", "Memory, MB", "Folder, MB"], sizes)

        current = client("/snapshots", {})["snapshot"]
        size = client("/snapshots")[-1]["bytes"] / 1e6
        asked = ("/snapshots", {}), ("/model", None), ("/rollback", {"snapshot": current})
        rows = [
            [f"`{request[0]}`", *(f"{seconds:.3f}" for seconds in _longest_waits(server, *request))]
            for request in asked
        ]
        table([f"With {size:.0f} MB", "Seconds", "Longest `/learn`", "Longest `/health`"], rows)


def run(folder):
    table(["Rows a request", "Connections", "Empty route", *WORK], throughput(folder / "speed"))
