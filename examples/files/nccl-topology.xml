<!-- A made-up machine: two bridged cards and a NIC with two ports. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="5.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="80" rank="0"><nvlink target="0000:12:00.0" count="12" tclass="0x030200"/></gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="80" rank="1"><nvlink target="0000:11:00.0" count="12" tclass="0x030200"/></gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0" speed="50000" port="1" gdr="1"/>
          <net name="mlx5_1" speed="50000" port="2" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
