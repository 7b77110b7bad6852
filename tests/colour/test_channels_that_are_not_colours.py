"""On and Off are channels, but not colours."""

from neurospec.plots.scenes import plot_simulation


def test_a_model_of_luminance_is_not_shown_adapting_to_a_white(one_node):
    model = one_node("out = stack(on=relu(u - 0.2), off=relu(0.2 - u))", (8, 8))
    patches = model.stimuli(count=1)
    assert "cones" in patches.quantities
    titles = [axes.get_title() for axes in plot_simulation(model.simulate(patches), patches).axes]
    assert any("off" in title for title in titles)
    assert not any("adaptation" in title for title in titles)
