from failtrace_attributor.judge.reply_parser import ParsedReply as Fields

__all__ = ["Fields"]
