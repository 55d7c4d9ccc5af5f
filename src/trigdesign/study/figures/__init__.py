"""The figures of a study, of a leaderboard and of the papers' theory.

A `plot_*` function returns the `FigureSpec` of a whole figure (see `layout.save_figure`), from
scenario results that are sorted by parameter count. A `draw_*` function draws on existing axes.
"""
