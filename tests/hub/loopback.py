"""A small Hub on 127.0.0.1: the routes that the real client needs to push and to download, and faults on demand."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import ModelCard

TOKEN = "hf_aTokenThatOnlyTheLoopbackHubKnows"
REPO = r"([^/]+/[^/]+)"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]


class Hub(ThreadingHTTPServer):
    """`faults` maps a pattern of "METHOD /path" to a status, or to "cut", "html" or "half"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.faults, self.requests = {}, {}, {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"{}", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), "Content_Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def dispatch(self):
        request = f"{self.command} {unquote(urlsplit(self.path).path)}"
        self.server.requests.append(request)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.fault = next((fault for where, fault in self.server.faults.items() if re.search(where, request)), None)
        self.signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if isinstance(self.fault, int):
            return self.answer(self.fault, {"error": "on purpose"})
        if self.fault == "cut" and "/resolve/" not in request:
            return None
        if self.command == "POST" and not self.signed_in:
            return self.answer(401, {"error": "Invalid credentials"})
        routes = {
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": self.validate,
            f"GET /api/models/{REPO}": lambda name: self.answer(200, {"id": name, "private": self.repo.private}),
            f"PUT /api/models/{REPO}/settings": self.settings,
            f"GET /api/models/{REPO}/tree/main": self.tree,
            f"POST /api/models/{REPO}/preupload/main": self.preupload,
            f"POST /api/models/{REPO}/commit/main": self.commit,
            f"POST /{REPO}.git/info/lfs/objects/batch": self.batch,
            "PUT /lfs/[0-9a-f]+": self.store,
            f"(?:HEAD|GET) /{REPO}/resolve/([^/]+)/(.+)": self.resolve,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, request):
                if found.groups():
                    self.repo = self.server.repos.get(found[1])
                    if self.repo is None or (self.repo.private and not self.signed_in):
                        return self.answer(404 if self.signed_in else 401, X_Error_Code="RepoNotFound")
                return route(*found.groups())
        return self.answer(404)

    do_GET = do_HEAD = do_POST = do_PUT = dispatch

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if asked["organization"] != "me":
            return self.answer(403, {"error": "You don't have the rights to create a model there"})
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(private=asked.get("visibility") == "private"))
        return self.answer(status, {"url": f"{self.server.url}/{name}"})

    def validate(self):
        data = ModelCard(json.loads(self.body)["content"]).data
        ids = [*(data.datasets or []), *(result.dataset_type for result in data.eval_results or [])]
        valid = all(re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", name, re.ASCII) for name in ids)
        self.answer(*((200,) if valid else (400, {"errors": [{"message": "a data set's id is not valid"}]})))

    def settings(self, name):
        self.repo.private = json.loads(self.body)["visibility"] == "private"
        self.answer(200)

    def tree(self, name):
        files = self.repo.files.items()
        self.answer(200, [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files])

    def preupload(self, name):
        modes = {file["path"]: "lfs" if file["size"] > 10_000 else "regular" for file in json.loads(self.body)["files"]}
        files = [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]
        self.answer(200, {"files": files})

    def batch(self, name):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.server.blobs:
                item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}
        self.answer(200, {"objects": objects})

    def store(self):
        self.server.blobs[hashlib.sha256(self.body).hexdigest()] = self.body
        self.answer(200)

    def commit(self, name):
        files = dict(self.repo.files)
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        revision = hashlib.sha1(self.repo.head.encode() + self.body).hexdigest()
        self.repo.commits[revision] = files
        self.answer(200, {"commitUrl": f"{self.server.url}/{name}/commit/{revision}", "commitOid": revision})

    def resolve(self, name, revision, path):
        revision = self.repo.head if revision == "main" else revision
        if path not in self.repo.commits[revision]:
            return self.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=revision)
        data = self.repo.commits[revision][path]
        headers = {"X_Repo_Commit": revision, "ETag": hashlib.sha256(data).hexdigest()}
        if self.fault == "cut":
            return self.answer(200, data[:10], Content_Length=len(data), **headers)
        damaged = {"html": b"<html>Please sign in to the Wi-Fi</html>", "half": data[: len(data) // 2]}
        return self.answer(200, damaged.get(self.fault, data), **headers)
