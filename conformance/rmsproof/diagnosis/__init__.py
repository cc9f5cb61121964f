def diagnose(*a):
    return [], None
