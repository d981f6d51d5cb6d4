from .common import group

app = group("")
