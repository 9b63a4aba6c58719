"""The service's address and token. They are stored in the user's preferences, never in a .blend file."""

from typing import Any
from urllib.parse import parse_qs, urldefrag

import bpy

from .client import ServiceClient

ADDON_NAME = str(__package__).rpartition(".")[0]


def _split_dashboard_url(preferences: Any, _: bpy.types.Context) -> None:
    """Move the token from the fragment of a pasted dashboard URL to its own property."""
    address, fragment = urldefrag(preferences.address)
    if fragment:
        preferences.address, preferences.token = address, parse_qs(fragment).get("token", [preferences.token])[0]


class Preferences(bpy.types.AddonPreferences):
    bl_idname = ADDON_NAME

    address: bpy.props.StringProperty(
        name="Address",
        description="The URL of the rendering service. Paste the full dashboard URL to set the token too",
        default="http://127.0.0.1:8000",
        update=_split_dashboard_url,
    )
    token: bpy.props.StringProperty(
        name="Token",
        description="The service's NIRVIS_TOKEN, or the token in the dashboard URL that it printed",
        subtype="PASSWORD",
    )

    def draw(self, _: bpy.types.Context) -> None:
        self.layout.prop(self, "address")
        self.layout.prop(self, "token")


def get_preferences(context: bpy.types.Context) -> Any:
    return context.preferences.addons[ADDON_NAME].preferences


def create_client(context: bpy.types.Context) -> ServiceClient:
    preferences = get_preferences(context)
    return ServiceClient(preferences.address, preferences.token)
