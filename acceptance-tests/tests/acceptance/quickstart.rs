//! The main job, under every supported tool.

use acceptance_tests::Scenario;

#[test]
fn the_quickstart_applies() {
    Scenario::new().run(|tf| {
        tf.example("quickstart");
        tf.apply();
        tf.report().assert_ready(3, 2);
        tf.destroy();
    });
}
