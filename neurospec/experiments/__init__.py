"""The figures and claims of both papers, run again, with a verdict on each claim."""

from neurospec.experiments.report_files import write_report
from neurospec.experiments.running import EXPERIMENTS, Replication, reproduce, select
from neurospec.experiments.setting import FULL, REDUCED, Setting, Sizes

__all__ = ["EXPERIMENTS", "FULL", "REDUCED", "Replication", "Setting", "Sizes", "reproduce", "select", "write_report"]
