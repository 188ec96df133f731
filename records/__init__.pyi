from .audit.history import History as History
from .audit.result import AuditResult as AuditResult
from .automaton import Automaton as Automaton
from .learning import LearntWindows as LearntWindows
from .series import read_series as read_series
