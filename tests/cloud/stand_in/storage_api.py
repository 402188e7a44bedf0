"""Cloud Storage's JSON API: buckets, objects, generations and preconditions."""

import base64
import hashlib
import json
import re
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote

import google_crc32c

from .http import Refusal, demand, serves
from .network import API_PORT

PAGE = 100


@dataclass
class Bucket:
    location: str
    # The content and the description, by name.
    objects: dict = field(default_factory=dict)
    # Who may "read" and "write" in it.
    rights: dict = field(default_factory=lambda: {"user": "read write", "vm": "read write"})
    # A list leaves out the hashes of objects that are encrypted with a customer's key.
    is_encrypted: bool = False
    settings: dict = field(default_factory=dict)

    def content(self, name):
        return self.objects[name][0]


def find_bucket(google, call, name, right):
    if name not in google.buckets:
        raise Refusal(404, "The specified bucket does not exist.")
    if right not in google.buckets[name].rights[call.actor]:
        raise Refusal(403, f"The caller does not have storage.objects.{right} access to {name}.")
    return google.buckets[name]


def find_object(bucket, call, name):
    found = bucket.objects.get(name)
    if not found or call.query.get("generation") not in (None, found[1]["generation"]):
        raise Refusal(404, f"No such object: {name}")
    return found


def store(google, bucket, name, content):
    # Generations of different objects have no order.
    generation = str(1_700_000_000_000_000 + zlib.crc32(name.encode()) + next(google.generations))
    link = f"http://127.0.0.1:{API_PORT}/download/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
    described = {
        "kind": "storage#object",
        "bucket": bucket,
        "name": name,
        "generation": generation,
        "metageneration": "1",
        "timeCreated": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "size": str(len(content)),
        "etag": generation,
        "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
        "crc32c": base64.b64encode(google_crc32c.value(content).to_bytes(4)).decode(),
        "mediaLink": f"{link}?generation={generation}&alt=media",
    }
    google.buckets[bucket].objects[name] = (
        content if google.keeps_weights or len(content) < 1e6 else b"",
        described,
    )
    return described


@serves("GET /storage/v1/b/*")
def get_bucket(google, call, name):
    bucket = find_bucket(google, call, name, "read")
    return {"name": name, "location": bucket.location, **bucket.settings}


@serves("GET /storage/v1/b/*/storageLayout")
def layout(google, call, name):
    return {"bucket": name, "location": find_bucket(google, call, name, "read").location}


@serves("GET /storage/v1/b/*/o")
def list_objects(google, call, name):
    objects = find_bucket(google, call, name, "read").objects
    prefix, delimiter = call.query.get("prefix", ""), call.query.get("delimiter")
    names = sorted(
        n for n in objects if n.startswith(prefix) and n > call.query.get("pageToken", "")
    )
    folders = {
        n: n[: n.index(delimiter, len(prefix)) + 1]
        for n in names
        if delimiter and delimiter in n[len(prefix) :]
    }
    plain = [n for n in names if n not in folders]
    most = min(int(call.query.get("maxResults", PAGE)), PAGE)
    hidden = ("md5Hash", "crc32c") if google.buckets[name].is_encrypted else ()
    page = {
        "items": [{k: v for k, v in objects[n][1].items() if k not in hidden} for n in plain[:most]]
    }
    if "pageToken" not in call.query:
        page["prefixes"] = sorted(set(folders.values()))
    if len(plain) > most:
        page["nextPageToken"] = plain[most - 1]
    return {key: value for key, value in page.items() if value}


@serves("GET (?:/download)?/storage/v1/b/*/o/(.+)")
def get_object(google, call, bucket, name):
    content, described = find_object(find_bucket(google, call, bucket, "read"), call, name)
    wants_content = call.query.get("alt") == "media"
    demand(wants_content == call.path.startswith("/download/"), "content comes from /download")
    return content if wants_content else described


@serves("DELETE /storage/v1/b/*/o/(.+)")
def delete_object(google, call, bucket, name):
    found = find_bucket(google, call, bucket, "write")
    find_object(found, call, name)
    del found.objects[name]
    return b""


def parts_of(call):
    """The description and the content of a multipart upload."""
    boundary = re.search(r"""boundary=['"]?([^'"]+)""", call.headers["Content-Type"])[1]
    parts = call.content.split(b"\n--" + boundary.encode())[:2]
    description, content = (re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in parts)
    return json.loads(description), content


@serves("POST /upload/storage/v1/b/*/o")
def upload(google, call, bucket):
    found = find_bucket(google, call, bucket, "write")
    kind = call.query["uploadType"]
    demand(kind in ("media", "multipart"), f"uploadType {kind}")
    description, content = parts_of(call) if kind == "multipart" else ({}, call.content)
    name = call.query.get("name") or description["name"]
    demand(len(name.encode()) <= 1024 and not re.search(r"[\r\n]", name), f"the name {name!r}")
    current = found.objects[name][1]["generation"] if name in found.objects else "0"
    if call.query.get("ifGenerationMatch", current) != current:
        raise Refusal(412, "At least one of the pre-conditions you specified did not hold.")
    return store(google, bucket, name, content)
