def cut_off(page):
    """The elements of a page's content that reach beyond the screen."""
    return page.locator("main *").evaluate_all("""
        all => all.filter(each => {
            const box = each.getBoundingClientRect();
            return box.left < 0 || box.right > document.documentElement.clientWidth;
        }).map(each => each.outerHTML.slice(0, 200))
    """)
