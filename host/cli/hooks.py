def hooks() -> None:
    raise NotImplementedError
