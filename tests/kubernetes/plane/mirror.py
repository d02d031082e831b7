"""A copy of all objects of one kind, which a watch keeps current."""

import threading
from collections.abc import Callable

from .api import Api, Json, wait_for

# Is given an object as it was and as it is. `None` stands for one that does not exist.
Listener = Callable[[Json | None, Json | None], None]


class Mirror:
    def __init__(self, api: Api, path: str) -> None:
        self.api, self.path = api, path
        self.lock = threading.RLock()
        listed = api.get(path)
        self.version = listed["metadata"]["resourceVersion"]
        self.objects: dict[str, Json] = {it["metadata"]["uid"]: it for it in listed["items"]}
        self.listeners: list[Listener] = []

    def follow(self) -> None:
        """Never lists again, since the listeners must not miss a change."""
        while True:
            for event in self.api.watch(self.path, self.version):
                if event["type"] == "ERROR":
                    raise RuntimeError(f"the watch of {self.path} broke: {event['object']}")
                with self.lock:
                    self.note(event["object"], deleted=event["type"] == "DELETED")

    def note(self, changed: Json, deleted: bool) -> None:
        uid, self.version = changed["metadata"]["uid"], changed["metadata"]["resourceVersion"]
        before = self.objects.pop(uid, None)
        if not deleted:
            self.objects[uid] = changed
        for listener in self.listeners:
            listener(before, None if deleted else changed)

    def items(self) -> list[Json]:
        with self.lock:
            return list(self.objects.values())

    def catch_up(self) -> None:
        """Returns once the listeners have heard of all that has happened so far."""
        listed = self.api.get(self.path)
        then, expected = int(listed["metadata"]["resourceVersion"]), versions(listed["items"])
        # One etcd numbers every write, so a later version proves that the watch is past the list.
        wait_for(f"the watch of {self.path}", lambda: int(self.version) >= then or versions(self.items()) == expected)


def versions(objects: list[Json]) -> set[str]:
    return {it["metadata"]["resourceVersion"] for it in objects}


def holds(thing: Json, condition: str) -> bool:
    return any(it["type"] == condition and it["status"] == "True" for it in thing["status"].get("conditions", []))
