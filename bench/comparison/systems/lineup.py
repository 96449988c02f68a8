"""The systems, in the order of the tables' columns."""

from comparison.systems.influxdb import InfluxDb
from comparison.systems.limits import ArrowAppends, BareHandler
from comparison.systems.ours import Ours, Unsummarized
from comparison.systems.postgresql import PostgreSql
from comparison.systems.victoriametrics import VictoriaMetrics

STORES = (Ours, InfluxDb, VictoriaMetrics, PostgreSql)
SYSTEMS = (*STORES, BareHandler, ArrowAppends, Unsummarized)
