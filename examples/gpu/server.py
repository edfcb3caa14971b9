"""A PyTorch server that runs each text through a transformer on the GPU, and returns a short vector.

The weights are random, so that there is nothing to download: the vectors mean nothing, but the load is real.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

LENGTH, WIDTH, MAX_BATCH = 2048, 1024, 32

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(WIDTH, nhead=16, dim_feedforward=4 * WIDTH, batch_first=True)
model = torch.nn.Sequential(torch.nn.Embedding(256, WIDTH), torch.nn.TransformerEncoder(layer, num_layers=12))
model = model.half().eval().cuda()  # Ebb sets CUDA_VISIBLE_DEVICES, so the first GPU is this replica's own
gpu_thread = ThreadPoolExecutor(1)  # always the same one, because PyTorch sets up its kernels for each thread


def encode(texts):
    tokens = [list(text.encode()[:LENGTH].ljust(LENGTH, b"\0")) for text in texts]
    with torch.inference_mode():
        return model(torch.tensor(tokens).cuda()).mean(dim=1)[:, :8].tolist()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == os.environ["AIP_HEALTH_ROUTE"] else 404, {})

    def do_POST(self):
        try:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
        except (KeyError, TypeError, ValueError):
            texts = None
        if isinstance(texts, list) and 0 < len(texts) <= MAX_BATCH and all(isinstance(text, str) for text in texts):
            self.reply(200, {"predictions": gpu_thread.submit(encode, texts).result()})
        else:
            self.reply(400, {"error": f'send {{"instances": [...]}} with 1 to {MAX_BATCH} strings'})

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


gpu_thread.submit(encode, ["warm up"]).result()  # before listening, so that ready means ready
ThreadingHTTPServer(("127.0.0.1", int(os.environ["AIP_HTTP_PORT"])), Handler).serve_forever()
