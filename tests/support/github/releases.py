"""Releases and their assets. Published ones are immutable, as a repository can choose."""

import hashlib

from tests.support.github.routing import Refusal, Reply, check_length, invalid, one, paged, route
from tests.support.github.state import Asset, Release


def _asset_json(hub, asset):
    return {
        "id": asset.id,
        "name": asset.name,
        # The description lists "open" for an unfinished upload; its prose and GitHub say "starter".
        "state": "uploaded" if asset.state == "uploaded" else "open",
        "size": len(asset.content),
        "digest": f"sha256:{hashlib.sha256(asset.content).hexdigest()}",
        "url": f"{hub.api}/releases/assets/{asset.id}",
    }


def _release_json(hub, release):
    names = ("id", "tag_name", "name", "body", "draft", "prerelease", "target_commitish")
    url = f"{hub.api}/releases/{release.id}"
    return {name: getattr(release, name) for name in names} | {
        "assets": [_asset_json(hub, asset) for asset in release.assets],
        "url": url,
        "upload_url": f"{url}/assets{{?name,label}}",
        "html_url": f"{hub.web_url}/releases/tag/{release.tag_name}",
    }


def _release(hub, release_id):
    return one(release for release in hub.releases if release.id == release_id)


def _apply(hub, release, fields):
    check_length("body", fields.get("body"), 125_000)
    others = (other for other in hub.releases if other is not release and not other.draft)
    # Any number of drafts may name one tag.
    if not fields.get("draft", release.draft):
        if any(other.tag_name == release.tag_name for other in others):
            raise invalid("tag_name already_exists")
        if not hub.bare.commit_of(f"refs/tags/{release.tag_name}"):
            target = fields.get("target_commitish", release.target_commitish)
            hub.bare.git("tag", release.tag_name, target)
    vars(release).update(fields)


@route("GET", "~/releases")
def list_releases(hub, call):
    return paged(call, hub.releases[::-1], lambda release: _release_json(hub, release))


@route("GET", "~/releases/tags/{tag}")
def get_published(hub, call, tag):
    return _release_json(hub, one(r for r in hub.releases if r.tag_name == tag and not r.draft))


@route("GET", "~/releases/{release_id}")
def get_release(hub, call, release_id):
    return _release_json(hub, _release(hub, release_id))


@route("POST", "~/releases")
def create_release(hub, call):
    release = Release(call.body["tag_name"])
    _apply(hub, release, call.body)
    hub.releases.append(release)
    return Reply(201, _release_json(hub, release))


@route("PATCH", "~/releases/{release_id}")
def edit_release(hub, call, release_id):
    _apply(hub, _release(hub, release_id), call.body)
    return get_release(hub, call, release_id)


@route("DELETE", "~/releases/{release_id}")
def delete_release(hub, call, release_id):
    hub.releases.remove(_release(hub, release_id))
    return Reply(204)


@route("GET", "~/releases/{release_id}/assets")
def list_assets(hub, call, release_id):
    return paged(call, _release(hub, release_id).assets, lambda asset: _asset_json(hub, asset))


@route("POST", "~/releases/{release_id}/assets")
def upload_asset(hub, call, release_id):
    release = _release(hub, release_id)
    if not release.draft:
        raise Refusal(422, "Cannot upload assets to an immutable release.")
    if any(asset.name == call.query["name"] for asset in release.assets):
        raise invalid("name already_exists")
    release.assets.append(Asset(call.query["name"], call.body))
    return Reply(201, _asset_json(hub, release.assets[-1]))


@route("DELETE", "~/releases/assets/{asset_id}")
def delete_asset(hub, call, asset_id):
    release, asset = one((r, a) for r in hub.releases for a in r.assets if a.id == asset_id)
    if not release.draft:
        raise Refusal(422, "Cannot delete assets from an immutable release.")
    release.assets.remove(asset)
    return Reply(204)
