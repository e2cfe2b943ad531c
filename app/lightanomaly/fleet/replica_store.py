"""A console's persistent state: replicated incidents, known nodes and undelivered commands."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lightanomaly.fleet.protocol import CommandRequest
from lightanomaly.incidents.models import FrozenModel, Incident, IncidentFilter
from lightanomaly.incidents.store import IncidentStore, build_where_clause
from lightanomaly.settings.quarantine import quarantine_file
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError


class NodeRecord(FrozenModel):
    """A node's cameras and synchronization position. Field names are keys of roster.json."""

    cameras: dict[str, str]
    """Camera names by camera id."""
    epoch: str = ""
    cursor: int = 0


class NodeRegistry(FrozenModel):
    """Contents of roster.json. Field names are its keys; `orders` holds undelivered (node, request) pairs."""

    version: Literal[1] = 1
    nodes: dict[str, NodeRecord] = Field(default_factory=dict)
    retired: frozenset[str] = frozenset()
    """Nodes removed by the operator, whose last heartbeat the broker may still retain."""
    orders: tuple[tuple[str, CommandRequest], ...] = ()


class ReplicaStore(IncidentStore):
    """Incident store for replicas of the nodes' incidents, plus the node registry."""

    @property
    def _registry_path(self) -> Path:
        return self.state_directory / "roster.json"

    def list_newest(self, query: IncidentFilter, limit: int) -> list[Incident]:
        """Return matching incidents by descending time (numbers are per node). `limit` -1 returns all."""
        condition, values = build_where_clause(query)
        page_sql = f"SELECT number FROM incidents WHERE {condition} ORDER BY at DESC LIMIT ?"
        return self._select_incidents(f"WHERE number IN ({page_sql}) ORDER BY at DESC", [*values, limit])

    def get_incident_ids(self, node: str) -> set[str]:
        """Return the ids of the incidents replicated from `node`."""
        sql = "SELECT id FROM incidents WHERE substr(camera_id, 1, ?) = ?"
        return {row[0] for row in self.database.fetch_rows(sql, [len(node) + 1, f"{node}/"])}

    def read_registry(self) -> NodeRegistry:
        """Load the registry; empty if there is no file. A damaged file is quarantined. Raises UserError."""
        try:
            try:
                return NodeRegistry.model_validate_json(self._registry_path.read_bytes())
            except ValueError:
                cause = f"{self._registry_path} could not be parsed: its pending commands are not sent"
                quarantine_file(self._registry_path, cause)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise UserError(f"Cannot use {self._registry_path}: {error.strerror}") from None
        return NodeRegistry()

    def write_registry(self, registry: NodeRegistry) -> None:
        """Save the registry atomically. Raises UserError if it cannot be written."""
        try:
            write_atomically(self._registry_path, registry.model_dump_json().encode())
        except OSError as error:
            raise UserError(f"Cannot write {self._registry_path}: {error.strerror}") from None
