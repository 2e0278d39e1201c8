use acceptance_tests::Scenario;

#[test]
fn azurerm_builds_the_network_beside_the_cluster() {
    Scenario::new().mirror().run(|tf| {
        let before = tf.report().resource_ids();
        tf.example("network");
        tf.apply();
        let report = tf.report();
        report.assert_ready(3, 2);
        assert!(report.vms.iter().all(|vm| vm.private_ip.starts_with("10.20.") && vm.id.contains("/demo/")));
        assert_eq!(tf.output("host"), "https://10.20.0.4:6443");

        // azurerm refuses to delete a group in which anything is left.
        tf.destroy();
        assert_eq!(tf.report().resource_ids(), before);
    });
}
