"""A stand-in for Cloud Storage's JSON API on loopback, for the real clients to talk to.

It has what a bucket has: flat names, whole objects, generations, and listings in pages. There
are no folders, renames, appends or locks, and a request for anything else is noted in `unknown`.
"""

import dataclasses
import http.server
import itertools
import json
import os
import re
import threading
import urllib.parse

_ROUTE = re.compile(r"(/upload|/download)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?/?")
_PAGE = 5
_TIME = "2025-01-01T00:00:00.000Z"
#: The status with which these buckets answer everything but a read, or everything.
_REFUSING_WRITES = {"read-only": 403, "public": 401}
_REFUSING_ALL = {"private": 403, "signed-out": 401}


def point_clients_at(url):
    """Call it in a new process. No client then looks for credentials or for Google."""
    import fsspec.config

    # gcsfs keeps its usual class, which asks for a bucket's kind only where the address is https.
    address = url.removeprefix("http://")
    os.environ.update(
        STORAGE_EMULATOR_HOST=url,
        TENSORSTORE_GCS_HTTP_URL=url,
        TENSORSTORE_GCS_BACKEND="gcs",
        GOOGLE_AUTH_TOKEN_FOR_TESTING="none",
        # Orbax asks Google for the bucket's kind, unless the search for credentials fails.
        GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
        EPATH_USE_TF="false",
        NO_GCE_CHECK="true",
        # Should a client still want the metadata server, it shows in `unknown`.
        GCE_METADATA_HOST=address,
        GCE_METADATA_ROOT=address,
        GCE_METADATA_IP=address,
        no_proxy="127.0.0.1",
    )
    fsspec.config.conf["gcs"] = {"token": "anon"}


@dataclasses.dataclass(frozen=True)
class Blob:
    content: bytes
    generation: int


class Store(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.buckets = {name: {} for name in ("bucket", *_REFUSING_WRITES, *_REFUSING_ALL)}
        self.uploads = {}
        self.unknown = []
        #: An upload of this name never ends, and sets `stalled`.
        self.stall_on, self.stalled = None, threading.Event()
        #: The statuses with which the next requests fail. With 0, one works.
        self.faults = []
        self.lock = threading.RLock()
        self.numbers = itertools.count(1)

    def put(self, name, content, bucket="bucket"):
        with self.lock:
            self.buckets[bucket][name] = Blob(content, next(self.numbers))

    def under(self, prefix, bucket="bucket"):
        """The objects that begin with `prefix`, by the rest of their names."""
        with self.lock:
            found = sorted(self.buckets[bucket].items())
        return {name[len(prefix) :]: blob for name, blob in found if name.startswith(prefix)}

    def handle_error(self, request, client_address):
        """Killed clients break their connections, which is no fault."""


def _error(status, message):
    return status, {"error": {"code": status, "message": message}}, {}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(size)
        if len(self.body) < size:
            raise ConnectionError
        url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(url.query))
        with self.server.lock:
            answer = self._answer(url.path)
        if answer is None:
            self.rfile.read()  # until the client is gone
            return
        status, content, headers = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _answer(self, path):
        if not (route := _ROUTE.fullmatch(path)):
            return self._unknown()
        if self.server.faults and (fault := self.server.faults.pop(0)):
            return _error(fault, "Try again later.")
        service, self.bucket, of_objects, name = route.groups()
        if self.bucket not in self.server.buckets:
            return _error(404, "The specified bucket does not exist.")
        refusing = _REFUSING_ALL | ({} if self.command == "GET" else _REFUSING_WRITES)
        if self.bucket in refusing:
            return _error(refusing[self.bucket], "The caller does not have access.")
        self.objects = self.server.buckets[self.bucket]
        if service == "/upload":
            return self._upload()
        if name and self.command in ("GET", "DELETE"):
            return self._object(urllib.parse.unquote(name))
        if self.command == "GET":
            return self._list() if of_objects else (200, {"name": self.bucket}, {})
        return self._unknown()

    def _unknown(self):
        self.server.unknown.append(f"{self.command} {self.path}")
        return _error(400, "The stand-in does not offer this.")

    def _describe(self, name):
        blob = self.objects[name]
        return {
            "kind": "storage#object",
            "bucket": self.bucket,
            "name": name,
            "size": str(len(blob.content)),
            "generation": str(blob.generation),
            "metageneration": "1",
            "timeCreated": _TIME,
            "updated": _TIME,
        }

    def _has_changed(self, name):
        now = str(self.objects[name].generation) if name in self.objects else "0"
        return self.query.get("ifGenerationMatch", now) != now

    def _object(self, name):
        blob = self.objects.get(name)
        generation = blob and str(blob.generation)
        if not blob or self.query.get("generation", generation) != generation:
            return _error(404, f"No such object: {self.bucket}/{name}")
        if self._has_changed(name):
            return _error(412, "Precondition failed.")
        if self.command == "DELETE":
            del self.objects[name]
            return 204, b"", {}
        if self.query.get("ifGenerationNotMatch") == generation:
            return 304, b"", {}
        if self.query.get("alt") != "media":
            return 200, self._describe(name), {}
        headers = {"x-goog-generation": generation, "x-goog-metageneration": 1}
        if "Range" not in self.headers:
            return 200, blob.content, headers
        size = len(blob.content)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(size - int(last), 0)
        stop = min(int(last) + 1, size) if first and last else size
        if start >= size:
            return _error(416, "The requested range cannot be satisfied.")
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        return 206, blob.content[start:stop], headers

    def _list(self):
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        start, end = self.query.get("startOffset", ""), self.query.get("endOffset", "\U0010ffff")
        is_prefix = {}
        for name in self.objects:
            if name.startswith(prefix) and start <= name < end:
                cut = name.find(delimiter, len(prefix)) + 1 if delimiter else 0
                is_prefix[name[:cut] or name] = bool(cut)
        names = sorted(name for name in is_prefix if name > self.query.get("pageToken", ""))
        page = names[: min(int(self.query.get("maxResults", _PAGE)), _PAGE)]
        listing = {
            "kind": "storage#objects",
            "items": [self._describe(name) for name in page if not is_prefix[name]],
            "prefixes": [name for name in page if is_prefix[name]],
            "nextPageToken": page[-1] if page != names else None,
        }
        return 200, {key: value for key, value in listing.items() if value}, {}

    def _upload(self):
        if "upload_id" in self.query:
            return self._continue_upload(self.query["upload_id"])
        if self.query["uploadType"] == "media":
            return self._commit(self.query["name"], self.body)
        if self.query["uploadType"] != "resumable":
            return self._unknown()
        number = str(next(self.server.numbers))
        self.server.uploads[number] = json.loads(self.body)["name"], bytearray()
        return 200, b"", {"Location": f"{self.server.url}{self.path}&upload_id={number}"}

    def _continue_upload(self, number):
        if self.command == "DELETE":
            del self.server.uploads[number]
            return 499, b"", {}
        name, content = self.server.uploads[number]
        span, total = self.headers["Content-Range"].removeprefix("bytes ").split("/")
        if span != "*":
            content[int(span.split("-")[0]) :] = self.body
        if total != str(len(content)):
            return 308, b"", {"Range": f"bytes=0-{len(content) - 1}"}
        del self.server.uploads[number]
        return self._commit(name, bytes(content))

    def _commit(self, name, content):
        if name == self.server.stall_on:
            self.server.stalled.set()
            return None
        if self._has_changed(name):
            return _error(412, "Precondition failed.")
        self.server.put(name, content, self.bucket)
        return 200, self._describe(name), {}
